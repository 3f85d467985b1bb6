apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: fedid
spec:
  template:
    spec:
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: fedid
          image: fedid-matcher-gpu
          resources:
            requests: {memory: 8Gi}
            limits: {memory: 16Gi, nvidia.com/gpu: 1}
