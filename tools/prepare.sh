# npm runs this after an install in the checkout, before `npm pack`, and in its own clone when it installs from git.
set -eu

# For a global install, npm gives its clone no dev dependencies.
if [ ! -x node_modules/.bin/tsc ]; then
  if [ "${npm_config_global:-}" = true ] && [ "${npm_config_install_links:-}" != true ]; then
    echo "Add --install-links to this command. Without it, npm links Weir to a clone that it then deletes." >&2
    exit 1
  fi
  npm ci --global=false --include=dev --include=optional --ignore-scripts
fi

npm run -s bundle
