# Puts the agency's name, taken from its namespace, into its certificates and the console's client.json.
apiVersion: builtin
kind: ReplacementTransformer
metadata:
  name: agency-name
replacements:
  - source:
      kind: Namespace
      fieldPath: metadata.name
      options: {delimiter: fedid-agency-, index: 1}
    targets:
      - select: {kind: Certificate}
        fieldPaths: [spec.uris.0]
        options: {delimiter: /, index: 4}
      - select: {kind: Certificate, name: fedid}
        fieldPaths: [spec.dnsNames.0]
        options: {delimiter: ., index: 0}
  - source: {kind: Certificate, name: fedid, fieldPath: spec.dnsNames.0}
    targets:
      - select: {kind: ConfigMap, name: console-client}
        fieldPaths: ["data.[client.json]"]
        options: {delimiter: '"', index: 3}
