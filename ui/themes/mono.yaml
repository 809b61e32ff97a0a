# No colour at all. NO_COLOR selects it.
background: reset
text: reset
muted: reset
border: reset
accent: reset
good: reset
warn: reset
bad: reset
latency: reset
published: reset
received: reset
backlog: reset
