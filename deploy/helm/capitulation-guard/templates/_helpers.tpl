{{/* Short enough for the admin Service's suffix. */}}
{{- define "guard.name" -}}
{{- ternary .Release.Name (printf "%s-guard" .Release.Name) (contains "guard" .Release.Name) | trunc 57 | trimSuffix "-" }}
{{- end }}

{{- define "guard.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "guard.labels" -}}
{{ include "guard.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* "true" where there can be more than one pod. */}}
{{- define "guard.replicated" -}}
{{- if or .Values.autoscaling.enabled (gt (int .Values.replicas) 1) }}true{{ end }}
{{- end }}

{{/* More threads than the CPU quota would get the whole pod throttled, the relay too. */}}
{{- define "guard.threads" -}}
{{- $resources := .Values.resources | default dict }}
{{- $cpu := dig "limits" "cpu" (dig "requests" "cpu" 1 $resources) $resources | toString }}
{{- $cores := divf (trimSuffix "m" $cpu) (ternary 1000 1 (hasSuffix "m" $cpu)) }}
{{- divf $cores .Values.workers | floor | max 1 | min 64 }}
{{- end }}

{{/* The settings as a YAML map of environment variables. */}}
{{- define "guard.environment" -}}
{{- if not (has .Values.action (list "off" "flag" "block" "retry")) }}
{{- fail "action must be \"off\" (in quotes), flag, block or retry" }}
{{- end }}
{{- $admin := printf "%s-admin" (include "guard.name" .) }}
{{- $service := printf "%s.%s" $admin .Release.Namespace }}
{{- $settings := dict
  "UPSTREAM" (required "upstream must be the URL of the chat API" .Values.upstream)
  "ACTION" .Values.action
  "WORKERS" .Values.workers
  "THREADS" (include "guard.threads" .)
  "DRAIN_TIMEOUT" .Values.drain.timeoutSeconds
  "ADMIN_ALLOWED_HOSTS" (list $admin $service (printf "%s.svc" $service) (printf "%s.svc.cluster.local" $service))
}}
{{- range $flag, $value := .Values.settings }}
{{- $name := snakecase $flag | upper }}
{{- if has $name (list "STORE" "ADMIN_TOKEN" "SECRET") }}
{{- fail (printf "settings.%s belongs under secrets" $flag) }}
{{- end }}
{{- $_ := set $settings $name $value }}
{{- end }}
{{- range $name, $value := $settings }}
{{- /* toJson, because toString writes a million as 1e+06. */}}
GUARD_{{ $name }}: {{ if kindIs "slice" $value }}{{ join "," $value | quote }}{{ else if kindIs "string" $value }}{{ quote $value }}{{ else }}{{ toJson $value | quote }}{{ end }}
{{- end }}
{{- end }}

{{/* A file under files/, which links to its one source in deploy/. */}}
{{- define "guard.file" -}}
{{- $text := .root.Files.Get (printf "files/%s" .name) }}
{{- if not (contains "guard_turns_total" $text) }}
{{- fail (printf "files/%s is a broken link: use a checkout with symbolic links, or a packaged chart" .name) }}
{{- end }}
{{- $text }}
{{- end }}
