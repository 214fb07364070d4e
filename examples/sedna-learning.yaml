# Two sites train one model, and neither's samples leave its node.
apiVersion: sedna.io/v1alpha1
kind: Model
metadata:
  name: defects
spec:
  url: /models/defects/weights.pb
  format: pb
---
apiVersion: sedna.io/v1alpha1
kind: Dataset
metadata:
  name: defects-north
spec:
  url: /data/defects.csv
  format: csv
  nodeName: node-1
---
apiVersion: sedna.io/v1alpha1
kind: Dataset
metadata:
  name: defects-south
spec:
  url: /data/defects.csv
  format: csv
  nodeName: node-2
---
apiVersion: sedna.io/v1alpha1
kind: FederatedLearningJob
metadata:
  name: defects
spec:
  aggregationWorker:
    model:
      name: defects
    template:
      spec:
        containers:
          - name: worker
            image: example.com/defects/aggregator:v1
  trainingWorkers:
    - dataset:
        name: defects-north
      template:
        spec:
          nodeName: node-1
          containers:
            - name: worker
              image: example.com/defects/trainer:v1
    - dataset:
        name: defects-south
      template:
        spec:
          nodeName: node-2
          containers:
            - name: worker
              image: example.com/defects/trainer:v1
