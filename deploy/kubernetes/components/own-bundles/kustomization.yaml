# Puts the bundles of the image fedid-bundles under /own-bundles. A ConfigMap would hold only 1 MiB.
kind: Component
apiVersion: kustomize.config.k8s.io/v1alpha1
patches:
  - path: party.yaml
  # The authority's backup holds its rules. This finds the jobs only if the component backup is listed first.
  - target: {kind: CronJob}
    patch: |
      - op: add
        path: /spec/jobTemplate/spec/template/spec/volumes/-
        value: {name: own-bundles, emptyDir: {}}
      - op: add
        path: /spec/jobTemplate/spec/template/spec/containers/0/volumeMounts/-
        value: {name: own-bundles, mountPath: /own-bundles, readOnly: true}
replacements:
  - source: {kind: StatefulSet, fieldPath: spec.template.spec.containers.0.securityContext}
    targets:
      - select: {kind: StatefulSet}
        fieldPaths: ["spec.template.spec.initContainers.[name=own-bundles].securityContext"]
        options: {create: true}
  - source: {kind: StatefulSet, fieldPath: spec.template.spec.initContainers}
    targets:
      - select: {kind: CronJob}
        fieldPaths: [spec.jobTemplate.spec.template.spec.initContainers]
        options: {create: true}
