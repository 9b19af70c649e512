"""What every part needs: errors, names, files, downloads, stored documents and long jobs."""
