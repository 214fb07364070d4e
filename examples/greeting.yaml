apiVersion: example.dev/v1
kind: Greeting
metadata:
  name: ada
spec:
  who: Ada
