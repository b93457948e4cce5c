//! The second model of a strategy, on this device or at an endpoint.

use serde::{Deserialize, Serialize};

use crate::Precision;

/// Where a remote lane sends its prompt. It is serialized for that lane's worker alone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Endpoint {
    pub url: String,
    /// The provider's `service_tier`, if any.
    pub tier: String,
    pub key: String,
}

impl Endpoint {
    pub const NEEDED: &str = "A remote lane needs an endpoint such as https://example.org/v1, \
                              with no user name or query. A key is given apart.";

    /// The model and the endpoint of `[MODEL:]remote@URL[#TIER]`.
    pub fn read(text: &str) -> Option<(String, Self)> {
        let (model, address) = text
            .split_once("remote@")
            .filter(|(model, _)| model.ends_with(':') || model.is_empty())?;
        let (url, tier) = address.split_once('#').unwrap_or((address, ""));
        let endpoint = Self {
            url: url.into(),
            tier: tier.into(),
            key: String::new(),
        };
        Some((model.strip_suffix(':').unwrap_or(model).into(), endpoint))
    }

    /// `None` unless it is a plain http or https address. A user name, a query or a fragment could
    /// hold a key.
    pub fn origin(&self) -> Option<&str> {
        let url = self.url.trim();
        let (scheme, rest) = url
            .split_once("://")
            .filter(|_| !url.contains(['@', '?', '#', '\\']))?;
        let host = rest
            .split('/')
            .next()
            .filter(|host| !host.is_empty() && matches!(scheme, "http" | "https"))?;
        url.get(..scheme.len() + "://".len() + host.len())
    }

    pub fn shareable_url(&self) -> &str {
        self.origin().map_or("", |_| &self.url)
    }
}

/// A draft, a judge, a strong lane or a planner. `Model` is a name at first, and then what that
/// name stands for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Partner<Model> {
    Local { model: Model, precision: Precision },
    Remote { model: String, endpoint: Endpoint },
}

impl Partner<String> {
    /// `[MODEL:]PRECISION` or `[MODEL:]remote@URL[#TIER]`. Without a model, a local one is the
    /// lane's own.
    pub fn read(text: &str) -> Option<Self> {
        if let Some((model, endpoint)) = Endpoint::read(text) {
            return Some(Self::Remote { model, endpoint });
        }
        let (model, precision) = text.rsplit_once(':').unwrap_or(("", text));
        let precision = Precision::from_name(&precision.trim().to_ascii_lowercase())?;
        Some(Self::Local {
            model: model.trim().into(),
            precision,
        })
    }
}

impl<Model> Partner<Model> {
    /// The same partner, with what `open` makes of a local one's model.
    pub async fn open<Opened, Error>(
        self,
        open: impl AsyncFnOnce(Model) -> Result<Opened, Error>,
    ) -> Result<Partner<Opened>, Error> {
        Ok(match self {
            Self::Local { model, precision } => Partner::Local {
                model: open(model).await?,
                precision,
            },
            Self::Remote { model, endpoint } => Partner::Remote { model, endpoint },
        })
    }

    pub fn model(&self) -> Option<&Model> {
        if let Self::Local { model, .. } = self {
            Some(model)
        } else {
            None
        }
    }

    pub fn endpoint(&self) -> Option<&Endpoint> {
        if let Self::Remote { endpoint, .. } = self {
            Some(endpoint)
        } else {
            None
        }
    }
}
