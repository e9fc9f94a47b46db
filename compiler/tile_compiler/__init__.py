"""The compiler: text in, facts out. It never runs the text, prints, or opens a file itself."""
