apiVersion: v2
name: facesieve
description: Finds deepfaked faces in video and pictures, for moderation queues
version: 0.1.0
appVersion: "0.1.0"
