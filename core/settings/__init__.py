"""Typed settings, one module for each part of the pipeline. A field's description is its documentation."""
