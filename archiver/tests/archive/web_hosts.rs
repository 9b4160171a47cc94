//! The rule for web addresses, as a pure function: nothing here resolves a name or opens a connection.

use coldfront_archiver::WebHosts;

const PUBLIC: &str = "1.1.1.1 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 192.169.0.0
    223.255.255.255 2606:4700::1 2001:4860::1 ::ffff:1.1.1.1 64:ff9b::1.1.1.1";
const INTERNAL: &str = "0.0.0.0 10.1.2.3 100.64.0.0 100.100.100.200 127.0.0.1 127.255.0.9 168.63.129.16 169.254.169.254
    172.16.0.0 172.31.255.255 192.0.0.192 192.168.1.1 198.19.0.1 224.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1
    ::ffff:127.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2001::1 2001:db8::1 2002:a00:1::1 fd00:ec2::254 fe80::1 ff02::1";

fn admits(hosts: &WebHosts, authority: &str) -> bool {
    hosts.admits_url(&format!("http://{authority}/f.csv").parse().unwrap())
}

#[test]
fn only_public_addresses_pass_whether_written_or_resolved() {
    let hosts = WebHosts::public_and("").unwrap();
    for (addresses, expected) in [(PUBLIC, true), (INTERNAL, false)] {
        for address in addresses.split_whitespace() {
            let written = if address.contains(':') { format!("[{address}]") } else { address.into() };
            assert_eq!(admits(&hosts, &written), expected, "{address}");
            assert_eq!(hosts.admits_address("example.com", address.parse().unwrap()), expected, "{address}");
            assert!(admits(&WebHosts::Any, &written));
        }
    }
    for spelling in ["2130706433", "0x7f.1", "0177.0.0.1", "127.1", "127.0.0.1.", "example.com@10.0.0.1", "１０.0.0.1"]
    {
        assert!(!admits(&hosts, spelling), "{spelling}");
    }
}

#[test]
fn a_listed_host_passes_under_its_own_name_and_port() {
    let hosts = WebHosts::public_and("Files.Corp, wiki.corp:80 ,10.0.0.1:8080, [fd00::1]").unwrap();
    for authority in ["files.corp", "FILES.corp:81", "wiki.corp", "10.0.0.1:8080", "[fd00::1]:5"] {
        assert!(admits(&hosts, authority), "{authority}");
    }
    for authority in ["wiki.corp:81", "10.0.0.1", "10.0.0.2:8080", "[fd00::2]"] {
        assert!(!admits(&hosts, authority), "{authority}");
    }
    let address = "10.0.0.1".parse().unwrap();
    assert_eq!(["files.corp", "sub.files.corp"].map(|name| hosts.admits_address(name, address)), [true, false]);
    assert_eq!(WebHosts::public_and("a.corp, http://b.corp").unwrap_err(), "http://b.corp");
}
