//! What a URL is taken to mean. Nothing here connects.

use super::*;

fn connector(url: &str, authority: Option<&str>) -> Result<Connector, String> {
    Connector::new(&Parameters::new(url, |_| None)?, authority.map(Path::new), Access::ReadWrite)
}

/// The first release gave its URLs to the driver as they were.
#[test]
fn a_url_that_the_driver_takes_means_what_it_means_to_the_driver() {
    for url in [
        "postgresql://u:p%20%ff@a:1,[::1],b:2/d%2Fe?application_name=&connect_timeout=3&keepalives_retries=4",
        "postgres://o%27b%5C:p/q?r=s@%2Frun%2Fpg/d@e?options=-c%20x%3D'y'%5C&application_name=z&",
        "postgres://u:p@a/d?host=b&port=1&user=v&password=q&dbname=e&application_name=y&application_name=z",
        "postgres://a:1?host=b&hostaddr=127.0.0.1,::1&tcp_user_timeout=5&keepalives=0&application_name=z",
        r" host = a,b host=c port=1,,3 password='x \'y\\' user=a\ b application_name=z channel_binding=require ",
        "host=a,b port=7 sslnegotiation=direct keepalives_idle=1 keepalives_interval=2 application_name=z",
    ] {
        let (expected, own) = (url.parse::<Config>().unwrap(), connector(url, None).unwrap());
        let mut config = own.driver.clone();
        for (index, host) in own.hosts.iter().enumerate() {
            config.host(&host.name);
            if let Some(address) = host.address {
                config.hostaddr(address);
            }
            assert_eq!(Some(&host.port), expected.get_ports().get(index).or(expected.get_ports().first()), "{url}");
        }
        expected.get_ports().iter().for_each(|port| _ = config.port(*port));
        assert_eq!(config, expected, "{url}");
    }
}

#[test]
fn hosts_are_also_taken_in_the_forms_that_only_psql_knows() {
    let shown = |url| connector(url, None).unwrap().hosts.iter().map(Host::to_string).collect::<Vec<_>>();
    assert_eq!(shown("postgres://a/d?port=6"), ["a port 6"]);
    assert_eq!(shown("postgres://:7/d?host=/run/pg"), ["/run/pg port 7"]);
    assert_eq!(shown("postgres:///d?host=a,b&port=1,2"), ["a port 1", "b port 2"]);
    for url in ["host=a port=1,2", "host=a,b hostaddr=::1", "hostaddr=a", "port=65536", "postgres://u:p@q@a"] {
        assert!(connector(url, None).is_err(), "{url}");
    }
}

#[test]
fn tls_is_required_of_any_server_that_is_not_local() {
    for (url, expected) in [
        ("postgres://u@127.0.0.1/d", false),
        ("host=/run/postgresql sslmode=require", false),
        ("postgres://db.invalid?sslmode=disable", false),
        ("postgres://db.invalid/d", true),
        ("postgres://localhost,db.invalid/d?sslmode=allow", true),
        ("host=localhost hostaddr=192.0.2.1", true),
        ("postgres://localhost?sslmode=verify-full", true),
        ("postgres://localhost?sslrootcert=system", true),
    ] {
        assert_eq!(connector(url, Some("authority.pem")).unwrap().tls.is_some(), expected, "{url}");
    }
}

#[test]
fn the_name_goes_unchecked_only_under_verify_ca_with_a_file_in_sslrootcert() {
    let checks = |rest, authority| connector(&format!("host=a {rest}"), authority).unwrap().tls.unwrap().checks_name;
    assert!(!checks("sslmode=verify-ca sslrootcert=file", None));
    assert!(checks("sslmode=verify-ca sslrootcert=system", None));
    assert!(checks("sslmode=require sslrootcert=file", None));
    assert!(checks("sslmode=verify-ca", Some("file")));
}
