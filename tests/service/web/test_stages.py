import asyncio

from service.web.stages import StageRunner


def test_each_stage_is_run_for_a_bounded_number_of_requests_before_the_next():
    events = []

    def request(number):
        for stage in range(1 + number % 3):
            events.append((number // 32, stage, number))
            yield

    async def run():
        runner = StageRunner()
        for numbers in range(70), range(96, 100):
            for number in numbers:
                runner.add(request(number))
            await asyncio.sleep(0)

    asyncio.run(run())
    numbers = [*range(70), *range(96, 100)]
    assert events == sorted((number // 32, stage, number) for number in numbers for stage in range(1 + number % 3))


def test_a_request_that_fails_is_logged_and_the_others_end(caplog):
    ended = []

    def request(divisor):
        yield
        share = 6 // divisor
        yield
        ended.append(share)

    async def run():
        runner = StageRunner()
        for divisor in 1, 0, 2:
            runner.add(request(divisor))
        await asyncio.sleep(0)

    asyncio.run(run())
    assert ended == [6, 3]
    assert "ZeroDivisionError" in caplog.text
