# The web console for an agency's whole office. It needs the Secrets console-tls and console-oidc, and the
# ConfigMap console, which the overlay generates from its copy of office.toml. See docs/deployment.md.
kind: Component
apiVersion: kustomize.config.k8s.io/v1alpha1
resources:
  - deployment.yaml
  - network.yaml
replacements:
  - source: {kind: StatefulSet, fieldPath: spec.template.spec.nodeSelector}
    targets:
      - select: {kind: Deployment, name: console}
        fieldPaths: [spec.template.spec.nodeSelector]
        options: {create: true}
  - source: {kind: StatefulSet, fieldPath: spec.template.spec.securityContext}
    targets:
      - select: {kind: Deployment, name: console}
        fieldPaths: [spec.template.spec.securityContext]
        options: {create: true}
  - source: {kind: StatefulSet, fieldPath: spec.template.spec.containers.0.securityContext}
    targets:
      - select: {kind: Deployment, name: console}
        fieldPaths: [spec.template.spec.containers.0.securityContext]
        options: {create: true}
