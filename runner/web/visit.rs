//! What a page knows of its reader.

use std::collections::HashMap;

use axum::response::{IntoResponse as _, Redirect, Response};

use crate::model::{IdPrefix, Result};
use crate::service::hosted::Caller;

/// A signed-in member's visit to one page.
pub(super) struct Visit {
    pub caller: Caller,
    pub path: HashMap<String, String>,
    pub query: HashMap<String, String>,
}

impl Visit {
    pub fn id(&self) -> Result<IdPrefix> {
        IdPrefix::parse(self.path.get("id").map_or("", String::as_str))
    }

    /// A form sends its empty fields too.
    pub fn given(&self, name: &str) -> Option<&str> {
        self.query
            .get(name)
            .map(String::as_str)
            .filter(|value| !value.is_empty())
    }

    pub fn home(&self) -> String {
        format!("/teams/{}", self.caller.member.team)
    }

    pub fn back_to_request(&self) -> Result<Response> {
        Ok(
            Redirect::to(&format!("{}/requests/{}", self.home(), self.id()?.as_str()))
                .into_response(),
        )
    }
}
