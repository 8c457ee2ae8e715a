apiVersion: v2
name: capitulation-guard
description: A proxy that catches a chatbot giving up its answer because the user pushed.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
