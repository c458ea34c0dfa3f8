"""flowkit from Python: `Flow`, and embedding with reactivex."""
