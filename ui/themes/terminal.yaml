# Keeps the terminal's own background and its sixteen colours. Where muted is the same as text, it is dimmed.
background: reset
text: reset
muted: reset
border: dark gray
accent: cyan
good: green
warn: yellow
bad: red
latency: magenta
published: reset
received: blue
backlog: yellow
