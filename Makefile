BIN := .venv/bin

.PHONY: demo test setup lint stubs

demo: setup
	$(BIN)/fedid demo

test: setup
	$(BIN)/pytest

setup:
	@sh scripts/setup.sh

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

stubs:
	PATH="$(BIN):$$PATH" python -m grpc_tools.protoc -I protos --python_out=protos --grpc_python_out=protos \
		--mypy_out=quiet:protos --mypy_grpc_out=quiet:protos protos/fedid/v1/*.proto
	$(BIN)/python -m grpc_tools.protoc -I protos --include_imports --include_source_info \
		--descriptor_set_out=.tools/agency.binpb protos/fedid/v1/agency.proto
	$(BIN)/python -m fedid_agency.api.http.openapi .tools/agency.binpb protos/fedid/v1/openapi.json
