//! Speaks MCP on standard input and output.

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::json;

use super::calls::carry_out;
use super::tools::tools;
use crate::harness::wiring::{MCP_NAME, RULE};
use crate::ops::report::{self, Report};

struct Server {
    holder: Option<String>,
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new(MCP_NAME, env!("CARGO_PKG_VERSION")))
            .with_instructions(RULE)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(tools()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let (holder, request) = (
            self.holder.clone(),
            json!({"name": request.name, "arguments": request.arguments.unwrap_or_default()}),
        );
        let outcome = tokio::task::spawn_blocking(|| carry_out(holder, request)).await;
        // All of a refusal goes in the text: clients drop structured content on errors.
        let result = match outcome
            .map_err(|error| ErrorData::internal_error(error.to_string(), None))?
        {
            Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(report::describe(&error))]),
        };
        Ok(result.into())
    }
}

pub fn serve(holder: Option<String>) -> anyhow::Result<Report> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        Server { holder }.serve(rmcp::transport::stdio()).await?.waiting().await?;
        Ok(Report::default())
    })
}
