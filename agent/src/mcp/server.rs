//! Speaks MCP on standard input and output.

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};

use super::calls::{Request, carry_out};
use super::tools::tools;
use crate::harness::wiring::edits::{MCP_NAME, RULE};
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
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if tools().iter().all(|tool| tool.name != request.name) {
            let problem = format!("there is no tool named {:?}", request.name);
            return Err(ErrorData::invalid_params(problem, None));
        }
        let ids =
            context.meta.values().filter_map(|value| value.as_str().map(str::to_owned)).collect();
        let arguments = request.arguments.unwrap_or_default();
        let (holder, request) =
            (self.holder.clone(), Request { name: request.name.into(), arguments, ids });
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
