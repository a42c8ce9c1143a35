apiVersion: v2
name: facesieve
description: Finds deepfaked faces in video and pictures, for moderation queues
version: 0.2.0
appVersion: "0.2.0"
