"""The ways in which a run is started or resumed, and the message that is sent when it ends."""
