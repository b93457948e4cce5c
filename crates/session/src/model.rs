//! A model whose weights have not been read yet. A stored file that proves damaged is downloaded
//! again, whatever reads it.

use photofinish_engine::{CompletionRequest, Description, Device, Error, Lane, Recipe, repairing};

use crate::Source;

pub struct Model<S> {
    pub files: S,
    pub description: Description,
    weights_hash: Option<String>,
}

impl<S: Source> Model<S> {
    pub async fn open(mut files: S) -> Result<Self, Error> {
        let description = repairing(async || Description::read(&mut files).await, S::tell).await?;
        Ok(Self {
            files,
            description,
            weights_hash: None,
        })
    }

    /// Reads the chat template, if the model has one.
    pub async fn read_template(&mut self) -> Result<(), Error> {
        let read = async || {
            self.description
                .read_template(&mut self.files, S::RENDER_TEMPLATE)
                .await
        };
        repairing(read, S::tell).await?;
        if self.description.tokenizer.has_template() {
            S::prepare_templates().await?;
        }
        Ok(())
    }

    /// Reads what else the request needs, and fails if the model cannot complete it.
    pub async fn check(&mut self, request: &CompletionRequest) -> Result<(), Error> {
        let spec = &self.description.spec;
        let writes = !spec.gives_states();
        let unread = spec.unread_settings(request);
        let request = &*spec.as_taught(request);
        let prompt = &request.prompt;
        if writes && prompt.is_chat() {
            S::prepare_templates().await?;
        }
        if writes && request.needs_schemas() {
            S::prepare_schemas().await?;
        }
        let check = async || {
            self.description
                .check(&mut self.files, prompt, S::RENDER_TEMPLATE)
                .await
        };
        repairing(check, S::tell).await?;
        self.description
            .check_constraints(request, S::OPEN_SCHEMA_COMPILER)?;
        for notice in self
            .description
            .notice(prompt)
            .into_iter()
            .chain(request.notices().filter(|_| writes))
            .chain(unread)
        {
            S::tell(notice.into());
        }
        Ok(())
    }

    /// By the quickest way that its source has.
    pub async fn load<D: Device>(
        &mut self,
        device: &D,
        recipe: impl Into<Recipe>,
    ) -> Result<Lane<D::Backend>, Error> {
        let recipe = recipe.into();
        repairing(
            async || self.files.load(&self.description, device, recipe).await,
            S::tell,
        )
        .await
    }

    /// From the model's own files, and nothing is kept for a later time.
    pub async fn load_once<D: Device>(
        &mut self,
        device: &D,
        recipe: impl Into<Recipe>,
    ) -> Result<Lane<D::Backend>, Error> {
        let recipe = recipe.into();
        repairing(
            async || {
                self.description
                    .load(&mut self.files, device.clone(), recipe)
                    .await
            },
            S::tell,
        )
        .await
    }

    /// The first call reads all the weights.
    pub async fn hash_weights(&mut self) -> Result<String, Error> {
        if let Some(hash) = &self.weights_hash {
            return Ok(hash.clone());
        }
        let hash = repairing(
            async || self.description.hash_weights(&mut self.files).await,
            S::tell,
        )
        .await?;
        Ok(self.weights_hash.insert(hash).clone())
    }

    /// Whether both are one folder or file, or two copies of one.
    pub async fn is_same(&mut self, other: &mut Self) -> Result<bool, Error> {
        if self.files.is_same_place(&other.files) {
            return Ok(true);
        }
        let ours = &self.description;
        let theirs = &other.description;
        let may_be_same = self.files.gguf().is_some() == other.files.gguf().is_some()
            && ours.stored_precision() == theirs.stored_precision()
            && ours.spec == theirs.spec
            && ours.check_tokenizer(theirs).is_ok();
        Ok(may_be_same && self.hash_weights().await? == other.hash_weights().await?)
    }
}
