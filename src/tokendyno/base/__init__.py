"""What every package needs: errors, files, git, trees of files, YAML and secrets."""
