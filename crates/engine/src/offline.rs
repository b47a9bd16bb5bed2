//! For the functions that talk only to AWS. Leaving the HTTP client out keeps them small.

use std::net::SocketAddr;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use crate::Network;
use crate::deployment::Courier;

/// Fails every port check and every delivery.
pub struct Offline;

fn refuse<T: Send + 'static>() -> BoxFuture<'static, Result<T, String>> {
    std::future::ready(Err("this function reaches nothing but AWS".to_owned())).boxed()
}

impl Network for Offline {
    fn greeting(&self, _: SocketAddr, _: bool) -> BoxFuture<'_, Result<String, String>> {
        refuse()
    }

    fn get(&self, _: SocketAddr, _: &str) -> BoxFuture<'_, Result<(u16, String), String>> {
        refuse()
    }
}

impl Courier for Offline {
    fn put(&self, _: &str, _: String) -> BoxFuture<'_, Result<(), String>> {
        refuse()
    }
}
