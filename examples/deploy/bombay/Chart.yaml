apiVersion: v2
name: bombay
description: Runs a Bombay service as a cluster on PostgreSQL.
type: library
version: 0.1.0
# The wait before stopping uses the `sleep` action, so that an image needs no shell.
kubeVersion: ">=1.30.0-0"
