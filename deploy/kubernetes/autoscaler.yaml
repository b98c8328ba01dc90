apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: filterd
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: filterd}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 60}
