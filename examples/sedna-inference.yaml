# A small model at the edge answers what it can, and asks a big one in the cloud about the rest.
apiVersion: sedna.io/v1alpha1
kind: Model
metadata:
  name: helmets-small
spec:
  url: /models/helmets/small.pb
  format: pb
---
apiVersion: sedna.io/v1alpha1
kind: Model
metadata:
  name: helmets-big
spec:
  url: /models/helmets/big.pb
  format: pb
---
apiVersion: sedna.io/v1alpha1
kind: JointInferenceService
metadata:
  name: helmets
spec:
  edgeWorker:
    model:
      name: helmets-small
    hardExampleMining:
      name: IBT
      parameters:
        - {key: threshold_img, value: "0.8"}
    template:
      spec:
        nodeName: node-1
        containers:
          - name: worker
            image: example.com/helmets/edge:v1
  cloudWorker:
    model:
      name: helmets-big
    template:
      spec:
        containers:
          - name: worker
            image: example.com/helmets/cloud:v1
