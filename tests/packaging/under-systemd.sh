#!/bin/sh
# Runs in the guest: starts systemd as the first process of a PID namespace, and drives the shipped units.
set -eux
units=/etc/systemd/system

if [ "$1" != --inside ]; then
    mkdir -p $units /etc/hwtally /usr/bin /var/lib /var/tmp
    ln -s /usr/local/bin/hwtally /usr/local/bin/hwtallyd /usr/bin
    cp "$1"/systemd/*.service $units
    cp "$1/hwtally.toml" /etc/hwtally
    systemd-sysusers "$1/systemd/sysusers.conf"
    echo '[Unit]' >$units/sysinit.target
    # This unit runs the rest of the script, and then ends systemd.
    cat >$units/test.service <<END
[Unit]
SuccessAction=exit-force
FailureAction=exit-force
[Service]
Type=oneshot
Environment=PATH=$PATH
ExecStart=/bin/sh $0 --inside
StandardOutput=append:/tmp/log
END
    mkdir $units/hwtallyd.service.d $units/hwtally-serve.service.d
    printf '[Service]\nStandardOutput=append:/tmp/log\nRestartSec=0\n' |
        tee $units/hwtallyd.service.d/test.conf >$units/hwtally-serve.service.d/test.conf
    # In the daemon's sandbox: the registers can be opened for writing, but not other devices or files.
    cat >>$units/hwtallyd.service.d/test.conf <<END
ExecStartPre=/bin/sh -c 'true <>/dev/cpu/0/msr <>/dev/mem <>/sys/bus/pci/devices/0000:00:00.0/config'
ExecStartPre=/bin/sh -c '! (true <>/dev/ttyS0 || true <>/etc/passwd)'
END
    container='test' unshare -p -f -m --mount-proc /lib/systemd/systemd --unit=test.service --log-target=console || :
    cat /tmp/log
    test -e /tmp/passed
    exit
fi

until_true() { until "$@"; do sleep 0.2; done; }
property() { systemctl show --value --property "$1" hwtallyd; }

systemctl start hwtallyd
# Readiness means that the socket answers at once, to a member of the group and to nobody else.
su hwtally -s /bin/sh -c 'hwtally run --name member -- true'
if su nobody -c 'hwtally status'; then exit 1; fi
hwtally report /var/lib/hwtally --window member | grep '^ *page-faults  *[1-9]'

systemctl start hwtally-serve
until_true sh -c 'wget -q -O - http://127.0.0.1:9816/metrics | grep -q ^hwtally_'

systemctl reload hwtallyd
echo 'intervall = "1s"' >>/etc/hwtally/hwtally.toml
if systemctl reload hwtallyd; then exit 1; fi
sed -i '$d' /etc/hwtally/hwtally.toml
# The file is sound, but this change needs a restart.
sed -i '1i output = "/var/lib/hwtally/elsewhere"' /etc/hwtally/hwtally.toml
if systemctl reload hwtallyd; then exit 1; fi
sed -i 1d /etc/hwtally/hwtally.toml

# While a job runs, its owner gets in without being in the group.
hwtally mark start job-1 --label job=1 --label user=nobody
su nobody -c 'hwtally run -- true' 2>&1 | grep '^ *page-faults  *[1-9]'
hwtally mark end job-1
# The shipper came with the daemon, and the local archive needs no set-up.
su nobody -c 'until test -e /var/lib/hwtally-archive/hwtally-archive; do sleep 1; done; hwtally job 1 --wait 3m'

fed=$(property WatchdogTimestampMonotonic)
fed_again() { [ "$(property WatchdogTimestampMonotonic)" != "$fed" ]; }
until_true fed_again
[ "$(property NRestarts)" = 0 ]

kill -KILL "$(property MainPID)"
revived() { [ "$(property NRestarts) $(property ActiveState)" = '1 active' ]; }
until_true revived

systemctl stop hwtally-ship hwtally-serve hwtallyd
[ "$(property Result)" = success ]
hwtally verify /var/lib/hwtally
touch /tmp/passed
