# The chart's install, for `kubectl apply -k`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - install.yaml
# kube-scheduler must have the cluster's minor version, or the one before. Change this unless you run 1.35 or 1.36.
images:
  - {name: registry.k8s.io/kube-scheduler, newTag: v1.35.0}
