"""Analyse video and pictures for manipulated faces: `Analyzer().analyze("clip.mp4")`."""

from facesieve.engines.bundle import ModelError
from facesieve.pipeline.analyzer import Analyzer
from facesieve.pipeline.job import Job, Progress, Window
from facesieve.pipeline.media.access import Access
from facesieve.pipeline.media.naming import Live, Upload
from facesieve.pipeline.options import Options
from facesieve.pipeline.verdict import Status, Verdict

__all__ = [
    "Access",
    "Analyzer",
    "Job",
    "Live",
    "ModelError",
    "Options",
    "Progress",
    "Status",
    "Upload",
    "Verdict",
    "Window",
]
