#!/bin/sh
# install-deb.sh DEB SCRATCH, in namespaces of its own: all changes go to an overlay that ends with them.
set -eux

if [ "$1" != --inside ]; then
    layers=$2/layers root=$2/layers/root
    mkdir "$layers"
    mount -t tmpfs layers "$layers"
    mkdir "$layers/upper" "$layers/work" "$root"
    mount -t overlay -o "lowerdir=/,upperdir=$layers/upper,workdir=$layers/work" overlay "$root"
    mount -t proc proc "$root/proc"
    mount -t sysfs -o ro sysfs "$root/sys"
    mount -t tmpfs -o mode=755 run "$root/run"
    mount -t tmpfs tmp "$root/tmp"
    mount -t tmpfs -o mode=755 dev "$root/dev"
    cp -a /dev/null /dev/urandom "$root/dev"
    cp "$1" "$root/tmp/hwtally.deb"
    cp "$0" "$root/tmp/test.sh"
    exec chroot "$root" sh /tmp/test.sh --inside
fi

cd /tmp
config=/etc/hwtally/hwtally.toml
install_package() { dpkg --path-include='*' --force-unsafe-io --no-triggers --install hwtally.deb; }
as_member() { setpriv --reuid nobody --regid nogroup --groups hwtally "$@"; }

install_package
[ -z "$(dpkg --verify hwtally)" ]
id hwtally
systemd-analyze verify hwtallyd.service hwtally-serve.service hwtally-ship.service
[ "$(systemctl is-enabled hwtallyd)" = disabled ]

# The unit's own command, in the directories that systemd would make, on software events alone.
install -d -g hwtally -m 750 /run/hwtally /var/lib/hwtally
$(sed -n 's/^ExecStart=//p' /usr/lib/systemd/system/hwtallyd.service) --backend perf -e page-faults &
daemon=$!
until hwtally status 2>/dev/null; do kill -0 $daemon && sleep 0.05; done

cat >marks.c <<'END'
#include <hwtally.h>
int main(void) { hwtally_end(hwtally_start("from-c")); }
END
# shellcheck disable=SC2046 # pkg-config prints several words
cc marks.c -o marks $(pkg-config --cflags --libs hwtally)
as_member ./marks
as_member hwtally report /var/lib/hwtally --window from-c | grep page-faults
as_member hwtally bench syscall --count 1000
as_member hwtally windows /var/lib/hwtally | grep syscall
kill $daemon
wait $daemon

echo '# Edited here.' >>$config
install_package
systemctl enable hwtallyd
dpkg --no-triggers --remove hwtally
grep 'Edited here' $config
[ ! -e /usr/bin/hwtallyd ] && [ ! -L /etc/systemd/system/multi-user.target.wants/hwtallyd.service ] || exit 1
dpkg --no-triggers --purge hwtally
[ ! -e $config ]
[ -n "$(ls /var/lib/hwtally)" ]
