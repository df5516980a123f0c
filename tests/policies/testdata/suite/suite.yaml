apiVersion: test.gatekeeper.sh/v1alpha1
kind: Suite
metadata: {name: guarded}
tests:
  - name: counts
    template: template.yaml
    constraint: constraints/two-labels.yaml
    cases:
      - name: both-missing
        object: objects/bare.yaml
        assertions:
          - violations: 2
          - {message: team$, violations: 1}
          - message: owner
      - name: both-set
        object: objects/owned.yaml
        assertions: [violations: no]
      - name: delete
        object: objects/delete.yaml
        assertions: [{message: deleted, violations: "1"}, {message: missing, violations: 0}]
      - name: later
        skip: true
  - name: warn
    template: template.yaml
    constraint: constraints/warn.yaml
    cases:
      - {name: counts-too, object: objects/bare.yaml, assertions: [violations: yes]}
  - name: dryrun
    template: template.yaml
    constraint: constraints/dryrun.yaml
    cases:
      - {name: counts-too, object: objects/bare.yaml, assertions: [violations: true]}
  - name: label-selector
    template: template.yaml
    constraint: constraints/by-label.yaml
    cases:
      - {name: selected, object: objects/web.yaml, assertions: [violations: 1]}
      - {name: not-selected, object: objects/bare.yaml, assertions: [violations: false]}
  - name: namespace-selector
    template: template.yaml
    constraint: constraints/by-namespace.yaml
    cases:
      - {name: selected, object: objects/bare.yaml, inventory: [objects/prod.yaml], assertions: [message: missing owner]}
      - {name: not-selected, object: objects/bare.yaml, inventory: [objects/dev.yaml], assertions: [violations: no]}
      - {name: unknown, object: objects/bare.yaml, assertions: [message: no namespace shop]}
  - name: wrong-type
    template: template.yaml
    constraint: constraints/wrong-type.yaml
    invalid: true
