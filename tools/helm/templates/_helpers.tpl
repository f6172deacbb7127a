{{/* Each takes a list: the root context, and "broker" or "operator". */}}

{{- define "tenure.selector" -}}
app.kubernetes.io/name: tenure
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "tenure.metadata" -}}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "tenure.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
{{- end }}

{{- define "tenure.account" -}}
{{- $name := printf "%s-%s" (first .).Release.Name (last .) -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  {{- include "tenure.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  {{- include "tenure.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ (first .).Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  {{- include "tenure.metadata" . | nindent 2 }}
{{- end }}

{{- define "tenure.podMetadata" -}}
labels:
  {{- include "tenure.selector" . | nindent 2 }}
annotations:
  # A new configuration rolls the pods.
  checksum/config: {{ include "tenure.config" (first .) | sha256sum | quote }}
{{- end }}

{{- define "tenure.pod" -}}
{{- $ := first . -}}
serviceAccountName: {{ $.Release.Name }}-{{ last . }}
# A Service named tenure would otherwise set variables such as TENURE_PORT, which the binary reads as flags.
enableServiceLinks: false
securityContext: {{ toJson $.Values.podSecurityContext }}
imagePullSecrets: {{ toJson $.Values.image.pullSecrets }}
nodeSelector: {{ toJson $.Values.nodeSelector }}
tolerations: {{ toJson $.Values.tolerations }}
{{- end }}

{{- define "tenure.container" -}}
{{- $ := first . -}}
name: {{ last . }}
image: "{{ $.Values.image.repository }}:{{ $.Values.image.tag | default $.Chart.AppVersion }}"
imagePullPolicy: {{ $.Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
env:
  - {name: MY_POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
  - {name: MY_POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
  - {name: TENURE_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
  - {name: TENURE_DATA, value: /data}
  - {name: TENURE_CONFIG, value: /etc/tenure/config.toml}
  - {name: TENURE_LOG_FORMAT, value: {{ $.Values.logFormat | quote }}}
{{- end }}

{{/* These take the root context. */}}

{{- define "tenure.volumes" -}}
- name: data
  persistentVolumeClaim: {claimName: {{ .Values.volume.existingClaim | default (printf "%s-data" .Release.Name) | quote }}}
- name: config
  configMap: {name: {{ .Release.Name }}-config}
{{- end }}

{{- define "tenure.mounts" -}}
- {name: data, mountPath: /data}
- {name: config, mountPath: /etc/tenure, readOnly: true}
{{- end }}

{{- define "tenure.config" -}}
{{ .Values.config }}
{{- range .Values.externalListeners }}

[[listeners]]
name = {{ toJson .name }}
listen = "{{ $.Values.bindAddress }}:{{ int .port }}"
advertise = "{{ .brokerHost }}:{{ .gatewayPort | default 443 | int }}"
sasl = {{ ternary .sasl (list "SCRAM-SHA-512") (hasKey . "sasl") | toJson }}
tls = { certificate = "/etc/tls/{{ .name }}/tls.crt", key = "/etc/tls/{{ .name }}/tls.key" }
{{- end }}
{{- end }}

{{/* Takes a list: a label selector, and labels. It is empty unless they match. */}}
{{- define "tenure.selects" -}}
{{- $selector := first . | default dict -}}
{{- $labels := last . -}}
{{- $matches := true -}}
{{- range $key, $value := $selector.matchLabels -}}
{{- $matches = and $matches (hasKey $labels $key) (eq (get $labels $key) $value) -}}
{{- end -}}
{{- range $selector.matchExpressions -}}
{{- $holds := and (hasKey $labels .key) (or (not .values) (has (get $labels .key) .values)) -}}
{{- $matches = and $matches (eq $holds (has .operator (list "In" "Exists"))) -}}
{{- end -}}
{{- if $matches }}true{{ end -}}
{{- end }}
