apiVersion: v2
name: loans
description: A bank's loan desk, on Bombay.
version: 0.1.0
kubeVersion: ">=1.30.0-0"
dependencies:
  - name: bombay
    version: 0.1.0
    repository: file://../bombay
