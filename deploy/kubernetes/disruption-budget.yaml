apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: filterd
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: filterd, app.kubernetes.io/component: scanner}
