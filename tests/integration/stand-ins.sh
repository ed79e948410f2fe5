#!/usr/bin/env bash
# Makes stand-ins for the Python and PostgreSQL base images from Debian's packages, where no image registry can be
# reached. Needs root, mmdebstrap, buildah, and Debian 12, whose Python is 3.11. Run it from the repository's root.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
. /etc/os-release

debian() {
    mmdebstrap --quiet --variant=minbase --include="$1" "$VERSION_CODENAME" "$work/root.tar" \
        $(find /etc/apt -name sources.list -o -name debian.sources) >&2
    container=$(buildah from scratch)
    buildah add --quiet "$container" "$work/root.tar" / >/dev/null
    rm "$work/root.tar"
}

if ! buildah inspect --type image localhost/stand-in-python >/dev/null 2>&1; then
    debian python3,python3-venv,python-is-python3,passwd
    buildah config --env PATH=/usr/local/bin:/usr/bin:/usr/sbin:/bin "$container"
    buildah commit --quiet --rm "$container" localhost/stand-in-python
fi

if ! buildah inspect --type image localhost/stand-in-postgres >/dev/null 2>&1; then
    debian postgresql
    cat >"$work/start" <<'START'
#!/bin/sh
set -e
export PGDATA=/var/lib/postgresql/data PATH="$(echo /usr/lib/postgresql/*/bin):$PATH"
install -d -m 700 -o postgres "$PGDATA"
as_postgres="setpriv --reuid postgres --regid postgres --init-groups"
if [ ! -e "$PGDATA/PG_VERSION" ]; then
    echo "$POSTGRES_PASSWORD" >/tmp/password
    $as_postgres initdb -U "$POSTGRES_USER" -A scram-sha-256 -E UTF8 --pwfile /tmp/password
    echo "CREATE DATABASE $POSTGRES_USER" | $as_postgres postgres --single postgres
fi
exec $as_postgres postgres -k /tmp
START
    buildah add --quiet --chmod 755 "$container" "$work/start" /start >/dev/null
    buildah config --env PATH=/usr/bin:/bin --cmd /start --stop-signal SIGINT "$container"
    buildah commit --quiet --rm "$container" localhost/stand-in-postgres
fi

# The build has no network, so its base holds the wheels that this machine's pip can get.
python -m pip wheel --quiet --wheel-dir "$work/wheels" --constraint constraints.txt . hatchling
rm "$work"/wheels/svmserve-*
container=$(buildah from localhost/stand-in-python)
buildah add --quiet "$container" "$work/wheels" /wheels >/dev/null
buildah config --env PIP_NO_INDEX=1 --env PIP_FIND_LINKS=/wheels "$container"
buildah commit --quiet --rm "$container" localhost/stand-in-builder
