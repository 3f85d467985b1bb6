# Runs the matcher on one NVIDIA GPU. The cluster needs NVIDIA's device plugin.
kind: Component
apiVersion: kustomize.config.k8s.io/v1alpha1
configMapGenerator:
  - name: settings
    behavior: merge
    literals:
      - FEDID_DEVICE=cuda
patches:
  - path: matcher.yaml
