{{- /* `helm upgrade --reuse-values` leaves out values that the last release did not have. */ -}}
{{- $policy := .Values.networkPolicy | default dict -}}
{{- if dig "enabled" true $policy -}}
{{- $broker := list . "broker" -}}
{{- $name := printf "%s-control" .Release.Name -}}
{{- $otherPorts := dig "otherPorts" "auto" $policy | toString -}}
{{- if not (has $otherPorts (list "auto" "open" "closed")) }}
{{- fail (printf "networkPolicy.otherPorts must be auto, open or closed, not %q" $otherPorts) }}
{{- end }}

{{- /* Policies add up, so opening the other ports would undo any that already guards the brokers. */ -}}
{{- if eq $otherPorts "auto" }}
{{- $labels := include "tenure.selector" $broker | fromYaml }}
{{- range (lookup "networking.k8s.io/v1" "NetworkPolicy" .Release.Namespace "").items }}
{{- $annotations := .metadata.annotations | default dict }}
{{- $isThisOne := and (eq .metadata.name $name) (eq (get $annotations "meta.helm.sh/release-name") $.Release.Name) }}
{{- if and (not $isThisOne) (has "Ingress" .spec.policyTypes) (include "tenure.selects" (list .spec.podSelector $labels)) }}
{{- $otherPorts = "closed" }}
{{- end }}
{{- end }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
  {{- include "tenure.metadata" $broker | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "tenure.selector" $broker | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              {{- include "tenure.selector" $broker | nindent 14 }}
      ports:
        - {port: 9094}
    {{- if ne $otherPorts "closed" }}
    - ports:
        - {port: 1, endPort: 9093}
        - {port: 9095, endPort: 65535}
        - {protocol: UDP}
        # Some network plugins ignore endPort.
        - {port: 9092}
        - {port: 8080}
        {{- range regexFindAll "\\blisten\\s*=\\s*[\"'][^\"']*:[0-9]+[\"']" (include "tenure.config" .) -1 }}
        {{- $port := regexReplaceAll ".*:([0-9]+).$" . "${1}" | atoi }}
        {{- if and (gt $port 0) (lt $port 65536) (ne $port 9094) }}
        - {port: {{ $port }}}
        {{- end }}
        {{- end }}
    {{- end }}
{{- end }}
