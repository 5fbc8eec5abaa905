apiVersion: v2
name: tensord
description: A daemon that shares a node's GPUs among light clients
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
