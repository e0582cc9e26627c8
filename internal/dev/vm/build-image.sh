#!/bin/bash
# Build the guests' image from Debian packages: build-image.sh DIR
# Needs root, mmdebstrap and e2fsprogs, on a Debian host whose apt lists are up to date.
# Leaves root.img, vmlinuz and initrd.img in DIR.
set -euo pipefail
out=${1:?usage: build-image.sh DIR}
here=$(dirname "$(readlink -f "$0")")
suite=$(. /etc/os-release && echo "$VERSION_CODENAME")
mirror=$(apt-get indextargets --format '$(REPO_URI)' "Origin: Debian" "Label: Debian" "Codename: $suite" | sort -u | head -1)
[ -n "$mirror" ] || { echo "apt knows no Debian mirror; run apt-get update" >&2; exit 2; }
packages=(
  linux-image-cloud-amd64 kmod udev systemd systemd-sysv dbus dbus-user-session libpam-systemd
  nfs-kernel-server nfs-common netbase iproute2 openssh-server openssh-client docker.io apparmor busybox-static
  e2fsprogs xfsprogs procps python3 sqlite3 tmux vim nano zsh tcsh
)
mkdir -p "$out"
tree=$out/tree
rm -rf --one-file-system "$tree"
# The guests follow the host's apt in what it checks of a mirror's dates.
dates=()
while read -r option; do dates+=("--aptopt=$option"); done < <(apt-config dump | grep -E '^Acquire::Check-(Date|Valid-Until) ')
mmdebstrap --variant=apt --include="${packages[*]}" "${dates[@]}" \
  --dpkgopt='force-unsafe-io' --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
  --essential-hook='mkdir -p "$1/etc/initramfs-tools/conf.d"' \
  --essential-hook='printf "MODULES=list\nCOMPRESS=gzip\nCOMPRESSLEVEL=1\nFSTYPE=ext4\n" >"$1/etc/initramfs-tools/conf.d/guest"' \
  --customize-hook='printf "virtio_pci\nvirtio_blk\n" >>"$1/etc/initramfs-tools/modules"; chroot "$1" update-initramfs -u' \
  "$suite" "$tree" "$mirror"

install -m 755 "$here/agent.py" "$tree/usr/local/sbin/agent"
cat >"$tree/etc/systemd/system/agent.service" <<'UNIT'
[Service]
ExecStart=/usr/local/sbin/agent
Restart=always
OOMPolicy=continue
[Install]
WantedBy=multi-user.target
UNIT
chroot "$tree" sh -e <<'GUEST'
useradd --uid 1000 --shell /bin/bash --no-create-home --groups docker --password '*' researcher
systemctl enable agent
systemctl disable docker.service docker.socket containerd nfs-server ssh apt-daily.timer apt-daily-upgrade.timer e2scrub_reap e2scrub_all.timer fstrim.timer
systemctl mask serial-getty@ttyS0 getty@tty1 getty-static
echo '/dev/vda / ext4 defaults 0 0' >/etc/fstab
echo '127.0.0.1 localhost' >/etc/hosts
: >/etc/resolv.conf
: >/etc/machine-id
rm -f /etc/hostname /var/lib/dbus/machine-id
GUEST
cp -L "$tree/vmlinuz" "$tree/initrd.img" "$out/"
# root.img says that the image is whole, so it comes last.
rm -f "$out/root.tmp"
mke2fs -q -t ext4 -d "$tree" "$out/root.tmp" 4G
chmod a+r "$out/vmlinuz" "$out/initrd.img" "$out/root.tmp"
mv "$out/root.tmp" "$out/root.img"
rm -rf --one-file-system "$tree"
