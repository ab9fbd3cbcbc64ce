"""Thresholds and control charts: judging scores, and announcing what fires."""
