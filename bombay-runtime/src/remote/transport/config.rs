//! Turns a [`Network`] into Zenoh's configuration. Each default that discovers peers, waits or is unbounded is replaced
//! here.

use alloc::format;
use alloc::string::ToString;

use serde_json::json;

use super::MAX_MESSAGE;
use crate::remote::Network;

pub(super) fn config(network: &Network) -> zenoh::Result<zenoh::Config> {
    let tls = network.tls.as_ref().map_or(json!({}), |tls| {
        json!({
            "enable_mtls": true,
            "close_link_on_expiration": true,
            "root_ca_certificate": tls.authority,
            "listen_certificate": tls.certificate,
            "listen_private_key": tls.key,
            "connect_certificate": tls.certificate,
            "connect_private_key": tls.key,
        })
    });
    let gateway_keys = format!("{}/**", network.namespace);
    let deny = |flow: &str, message: &str| {
        json!({
            "id": flow,
            "permission": "deny",
            "flows": [flow],
            "messages": [message],
            "key_exprs": [gateway_keys],
        })
    };
    let config = json!({
        // Nodes are Zenoh peers, not routers. Routers would relay messages, but a router that joins just after another
        // has left may never learn what the others have declared. Peers exchange all their declarations whenever a link
        // comes up.
        "mode": "peer",
        "open": { "return_conditions": { "connect_scouted": false } },
        "listen": { "endpoints": network.listen },
        "connect": {
            "endpoints": network.connect,
            "timeout_ms": -1,
            "exit_on_failure": false,
            "retry": { "period_init_ms": 100, "period_max_ms": 1000, "period_increase_factor": 2 },
        },
        "scouting": { "multicast": { "enabled": false }, "gossip": { "enabled": false } },
        "timestamping": { "enabled": false },
        "adminspace": { "enabled": false },
        "transport": { "link": {
            "tls": tls,
            // The limit is twice what a node sends, so that a client's oversized frame still arrives and can be
            // refused.
            "rx": { "max_message_size": 2 * MAX_MESSAGE },
            // On a stalled link, each message blocks the sending thread for this many microseconds.
            "tx": { "queue": { "congestion_control": { "block": { "wait_before_close": 2_000_000 } } } },
        } },
        // These rules are for routing, not for security. Without them, a client's query would also be copied to another
        // node's gateway, and be handled twice.
        "access_control": {
            "enabled": true,
            "default_permission": "allow",
            "rules": [deny("ingress", "declare_queryable"), deny("egress", "query")],
            "subjects": [{ "id": "everyone" }],
            "policies": [{ "rules": ["ingress", "egress"], "subjects": ["everyone"] }],
        },
    });
    zenoh::Config::from_json5(&config.to_string())
}
