# Returns to the first snapshot. It follows next-release.yaml.
apiVersion: placement.kubernetes-fleet.io/v1beta1
kind: ClusterStagedUpdateRun
metadata:
  name: news-back
spec:
  placementName: news
  stagedRolloutStrategyName: canary-first
  resourceSnapshotIndex: "0"
  state: Run
