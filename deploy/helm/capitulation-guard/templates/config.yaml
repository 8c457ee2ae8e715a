apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "guard.name" . }}
  labels: {{- include "guard.labels" . | nindent 4 }}
data: {{- include "guard.environment" . | trim | nindent 2 }}
{{- if not .Values.secrets.existingSecret }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "guard.name" . }}
  labels: {{- include "guard.labels" . | nindent 4 }}
{{- $data := dict }}
{{- range $name, $key := dict "GUARD_STORE" "store" "GUARD_ADMIN_TOKEN" "adminToken" "GUARD_SECRET" "hashSecret" }}
{{- with get $.Values.secrets $key }}{{ $_ := set $data $name (toString . | b64enc) }}{{ end }}
{{- end }}
data: {{- toYaml $data | nindent 2 }}
{{- end }}
