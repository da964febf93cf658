# Used by ./build, which stages the files and defines the macros.
%global debug_package %{nil}
%global __os_install_post %{nil}
%global _build_id_links none
%global _binary_payload w3.zstdio

Name: hwtally
Version: %{hwtally_version}
Release: 1
Summary: %{hwtally_summary}
License: NOASSERTION
ExclusiveArch: x86_64 aarch64
Requires(post,preun): systemd

%description
%include %{work}/description

%install
cp -a %{work}/root/. %{buildroot}

%post -f %{work}/after-install

%preun -f %{work}/before-remove

%files
%defattr(-,root,root)
%dir /etc/hwtally
%config(noreplace) /etc/hwtally/*.toml
/usr/bin/*
/usr/include/*
/usr/lib64/libhwtally.*
/usr/lib64/pkgconfig/*
/usr/lib/systemd/system/*
/usr/lib/sysusers.d/*
/usr/share/bash-completion/completions/*
/usr/share/fish/vendor_completions.d/*
/usr/share/zsh/site-functions/*
/usr/share/hwtally
%doc /usr/share/doc/hwtally
%doc /usr/share/man/man*/*
