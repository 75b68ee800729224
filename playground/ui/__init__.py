"""The web page. Python builds what is shown; the JavaScript in assets/js only draws, selects and scrolls."""
