{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "guard.name" . }}
  labels:
    {{- include "guard.labels" . | nindent 4 }}
    {{- with .Values.serviceMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      {{- include "guard.selector" . | nindent 6 }}
      app.kubernetes.io/component: admin
  endpoints:
    - {port: admin, path: /metrics, interval: {{ .Values.serviceMonitor.interval }}}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "guard.name" . }}
  labels:
    {{- include "guard.labels" . | nindent 4 }}
    {{- with .Values.prometheusRule.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- include "guard.file" (dict "root" . "name" "rules.yml")
    | replace "runbook_url: docs/runbook.md" (print "runbook_url: " .Values.prometheusRule.runbookUrl)
    | replace "http://localhost:9464/review" .Values.prometheusRule.reviewUrl
    | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "guard.name" . }}-dashboard
  labels:
    {{- include "guard.labels" . | nindent 4 }}
    {{- with .Values.dashboard.labels }}{{ toYaml . | nindent 4 }}{{ end }}
data:
  capitulation-guard.json: |
    {{- include "guard.file" (dict "root" . "name" "dashboard.json") | nindent 4 }}
{{- end }}
