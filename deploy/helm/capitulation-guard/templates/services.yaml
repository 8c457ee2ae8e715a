apiVersion: v1
kind: Service
metadata:
  name: {{ include "guard.name" . }}
  labels: {{- include "guard.labels" . | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "guard.selector" . | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.service.port }}, targetPort: http}
---
# Apart, so that exposing the chat port never exposes this one.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "guard.name" . }}-admin
  labels:
    {{- include "guard.labels" . | nindent 4 }}
    app.kubernetes.io/component: admin
spec:
  type: ClusterIP
  selector: {{- include "guard.selector" . | nindent 4 }}
  ports:
    - {name: admin, port: 9464, targetPort: admin}
