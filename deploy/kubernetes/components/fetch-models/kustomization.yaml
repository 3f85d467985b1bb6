# Downloads the face models' weights into the volume "models".
# Only this job may reach the internet, not the node.
kind: Component
apiVersion: kustomize.config.k8s.io/v1alpha1
resources:
  - job.yaml
components:
  - ../../base/inherit
