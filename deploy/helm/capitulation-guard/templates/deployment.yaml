{{- $replicated := include "guard.replicated" . }}
{{- $secret := .Values.secrets.existingSecret | default (include "guard.name" .) }}
{{- if and $replicated (not .Values.secrets.existingSecret) (not (hasPrefix "redis" .Values.secrets.store)) }}
{{- fail "replicas share history and the action through Redis: set secrets.store or secrets.existingSecret" }}
{{- end }}
{{- if and $replicated .Values.existingClaim }}
{{- fail "existingClaim holds SQLite for one pod, and cannot serve several" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "guard.name" . }}
  labels: {{- include "guard.labels" . | nindent 4 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  strategy:
    {{- if .Values.existingClaim }}
    type: Recreate
    {{- else }}
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- end }}
  selector:
    matchLabels: {{- include "guard.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "guard.labels" . | nindent 8 }}
      annotations:
        checksum/config: {{ include (print .Template.BasePath "/config.yaml") . | sha256sum }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      # A Service named "guard" would otherwise set GUARD_PORT to a URL.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: {{ add .Values.drain.delaySeconds .Values.drain.timeoutSeconds 10 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: guard
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          envFrom:
            - configMapRef: {name: {{ include "guard.name" . }}}
            - secretRef: {name: {{ $secret }}}
          {{- if or $replicated .Values.extraEnv }}
          env:
            {{- if $replicated }}
            # Required, so that replicas never fall back to a store each.
            - name: GUARD_STORE
              valueFrom:
                secretKeyRef: {name: {{ $secret }}, key: GUARD_STORE}
            {{- end }}
            {{- with .Values.extraEnv }}{{ toYaml . | nindent 12 }}{{ end }}
          {{- end }}
          ports:
            - {name: http, containerPort: 8080}
            - {name: admin, containerPort: 9464}
          startupProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            preStop:
              exec:
                command: [sleep, {{ .Values.drain.delaySeconds | quote }}]
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - name: data
          {{- if .Values.existingClaim }}
          persistentVolumeClaim: {claimName: {{ .Values.existingClaim | quote }}}
          {{- else }}
          emptyDir: {}
          {{- end }}
      {{- if $replicated }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "guard.selector" . | nindent 14 }}
      {{- end }}
      {{- range $name, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with $value }}
      {{ $name }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
