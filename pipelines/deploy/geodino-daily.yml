# Copy to .github/workflows/, and list your regions in pipelines/deploy/geodino-daily.toml. In the
# repository's settings, add the two secrets below, and set the source of Pages to "GitHub Actions".
# Between runs, the site and its archive are assets of the release `daily-state`, which do not
# expire. Whoever can read the repository can download them, so use a private repository for
# private observations.
name: Daily forecast

on:
  schedule:
    - cron: "17 */3 * * *"
  workflow_dispatch:

concurrency: geodino-daily

permissions:
  contents: read

jobs:
  forecast:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    permissions:
      actions: write
      contents: write
    env:
      RELEASE: daily-state
      MAX_SITE_MEGABYTES: 900
    outputs:
      publish: ${{ steps.upload.outcome == 'success' }}
    steps:
      # GitHub disables the schedules of a public repository after 60 days without activity.
      - name: Keep the schedule enabled
        continue-on-error: true
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          workflow=$(basename "${GITHUB_WORKFLOW_REF%@*}")
          gh api --method PUT "repos/$GITHUB_REPOSITORY/actions/workflows/$workflow/enable"
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.14"
          cache: pip
          cache-dependency-path: pyproject.toml
      - run: pip install torch --index-url https://download.pytorch.org/whl/cpu && pip install ".[grib]"
      # Any failure here ends the run, so that an empty site never replaces the stored one.
      - id: restore
        name: Restore the state
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          tags=$(gh release list --limit 1000 --json tagName --jq '.[].tagName')
          if ! grep -qx "$RELEASE" <<< "$tags"; then
            gh release create "$RELEASE" --prerelease --notes "State of the daily forecast job."
          fi
          asset=$(gh release view "$RELEASE" --json assets \
            --jq '[.assets[] | select(.state == "uploaded") | .name] | max // ""')
          if [ -n "$asset" ]; then
            gh release download "$RELEASE" --pattern "$asset" --dir "$RUNNER_TEMP"
            tar -xf "$RUNNER_TEMP/$asset"
            echo "found=true" >> "$GITHUB_OUTPUT"
          fi
      # The workflow of release 0.1 kept the site in the cache.
      - if: ${{ !steps.restore.outputs.found }}
        uses: actions/cache/restore@v5
        with:
          path: site
          key: site-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: site-
      - id: daily
        env:
          COPERNICUSMARINE_SERVICE_USERNAME: ${{ secrets.COPERNICUSMARINE_SERVICE_USERNAME }}
          COPERNICUSMARINE_SERVICE_PASSWORD: ${{ secrets.COPERNICUSMARINE_SERVICE_PASSWORD }}
        run: |
          geodino daily pipelines/deploy/geodino-daily.toml && status=0 || status=$?
          if [ "$status" -eq 75 ]; then exit 0; fi  # nothing new yet
          if [ -f site/index.html ]; then echo "changed=true" >> "$GITHUB_OUTPUT"; fi
          exit "$status"
      # One failed region turns the run red, but the others are still kept and published.
      - name: Save the state, and keep the last three
        if: ${{ !cancelled() && steps.daily.outputs.changed }}
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          asset="$RUNNER_TEMP/state-$(date -u +%Y%m%dT%H%M%SZ).tar"
          mkdir -p site-archive
          tar -cf "$asset" site site-archive
          gh release upload "$RELEASE" "$asset"
          gh release view "$RELEASE" --json assets --jq '[.assets[].name] | sort | .[:-3][]' |
            xargs --no-run-if-empty --max-args 1 gh release delete-asset --yes "$RELEASE"
      - id: size
        name: Check the size of the site
        if: ${{ !cancelled() && steps.daily.outputs.changed }}
        run: |
          megabytes=$(du -sm site | cut -f1)
          if [ "$megabytes" -gt "$MAX_SITE_MEGABYTES" ]; then
            echo "::error::The site has $megabytes MB; lower keep_days or members."
            exit 1
          fi
      - id: upload
        if: ${{ !cancelled() && steps.size.outcome == 'success' }}
        uses: actions/upload-pages-artifact@v4
        with:
          path: site

  publish:
    needs: forecast
    if: ${{ !cancelled() && needs.forecast.outputs.publish == 'true' }}
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - id: deploy
        uses: actions/deploy-pages@v4
